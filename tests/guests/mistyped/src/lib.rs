//! A component whose `handle` is not the WIT's.

wit_bindgen::generate!({
    inline: "
        package example:mistyped;
        world mistyped { export handle: func(number: u32) -> u32; }",
});

struct Mistyped;

export!(Mistyped);

impl Guest for Mistyped {
    fn handle(number: u32) -> u32 {
        number
    }
}
