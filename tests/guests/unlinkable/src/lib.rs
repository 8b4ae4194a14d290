//! A handler with an import that the host lacks.

wit_bindgen::generate!({
    inline: "
        package example:database;
        interface queries { ping: func(); }
        world unlinkable {
            import queries;
            export run: func();
        }",
});

struct Unlinkable;

export!(Unlinkable);

impl Guest for Unlinkable {
    fn run() {
        example::database::queries::ping();
    }
}
