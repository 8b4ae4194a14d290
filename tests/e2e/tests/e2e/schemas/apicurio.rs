//! Against a real registry's Confluent API.

use std::fs;

use serde_json::json;
use wasmill_cluster::apicurio;
use wasmill_e2e::{Pipeline, http_get, wait_until};

use super::{V1, echo, sale, values};

const API: &str = "/apis/ccompat/v6";
const PROTO: &str = "syntax = \"proto3\"; message Other {} message Sale { int32 n = 1; }";
const JSON: &str = r#"{"$schema": "http://json-schema.org/draft-07/schema#", "required": ["n"]}"#;

#[test]
#[ignore = "it builds the server; `cargo xtask registry` runs it"]
fn each_format_is_registered_looked_up_and_read_back() {
    let (_server, address) = apicurio::start().unwrap();
    wait_until("the registry", || {
        let answer = http_get(&address, &format!("{API}/subjects"), &[("host", &address)]);
        answer.is_ok_and(|(status, _)| status == 200)
    });
    let url = format!("http://{address}{API}");
    for (file, text) in [
        ("sale.avsc", V1),
        ("sale.proto", PROTO),
        ("sale.json", JSON),
    ] {
        let (mut writing, mut reading) = (Pipeline::new(1), Pipeline::new(1));
        fs::write(writing.dir().join(file), text).unwrap();
        writing.set("registry.url", url.as_str());
        let mut write = |mut choice: serde_json::Value| {
            if text == PROTO {
                choice["message"] = "Sale".into();
            }
            let n = writing.input.written() + 1;
            (writing.input).send([echo("k", format!(r#"{{"n":{n}}}"#))]);
            writing
                .set("schemas.output", json!({"value": choice}))
                .try_to_end()
        };
        write(json!({"file": file})).assert_error(&["set `register = true`"]);
        write(json!({"file": file, "register": true})).assert_success();
        write(json!({"file": file})).assert_success();
        write(json!({})).assert_success();

        let written = writing.output.read();
        (reading.input).send(values(&written).into_iter().map(|value| echo("k", value)));
        reading.input.send([echo("k", sale(999, 1))]);
        reading.set("registry.url", url.as_str());
        reading
            .set("schemas.input", json!({"value": {}}))
            .run_to_end();
        assert_eq!(
            reading.output.texts(),
            [1, 2, 3, 4].map(|n| format!(r#"{{"n":{n}}}"#))
        );
        assert_eq!(values(&reading.dead_letters.read()), [sale(999, 1)]);
    }
}
