//! The value of `sasl.jaas.config`: any text, and one that quotes any password.

#![no_main]

#[path = "../../../host/kafka/src/properties/jaas.rs"]
mod jaas;
mod java {
    pub fn is_idle(_: &str) -> bool {
        false
    }
}

const CLIENT_ID: &str = "id";
const CLIENT_SECRET: &str = "secret";

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = jaas::read(text);
    let quoted = text.replace('\\', r"\\").replace('"', "\\\"");
    let read = jaas::read(&format!("PlainLoginModule required password=\"{quoted}\";"));
    assert_eq!(read.unwrap(), [("sasl.password", text.to_owned())]);
});
