//! The plain export, written from the WIT alone. It does what `forward` does, but for the values
//! `reject`, `throw` and `trap`, which fail in those ways after emitting.

#![allow(
    clippy::too_many_arguments,
    reason = "the generated export takes a flattened record"
)]

use wasmill::handler::outputs;

wit_bindgen::generate!({ path: "../../../wit", world: "handler" });

struct Plain;

export!(Plain);

impl Guest for Plain {
    fn handle(input: Input) -> Result<Verdict, Failure> {
        let Some(value) = input.value else {
            return Ok(Verdict::Forward);
        };
        outputs::replace(0, Some(&value));
        match value.as_slice() {
            b"reject" => Err(Failure::Reject("told to reject".into())),
            b"throw" => Err(Failure::Exception("told to throw".into())),
            b"trap" => panic!("told to trap"),
            _ => Ok(Verdict::Done),
        }
    }
}
