//! The WIT's types.

mod generated {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "
            package wasmill:host;
            world host {
                include wasmill:handler/handler@0.1.0;
                include wasmill:handler/pull-handler@0.1.0;
                import wasmill:handler/http@0.1.0;
                use wasmill:handler/types@0.1.0.{acknowledgement};
            }",
        world: "wasmill:host/host",
        imports: { "wasmill:handler/http": async, default: trappable },
    });
}

pub use generated::wasmill::handler::{
    config, http, log, metrics, outputs, pull, records, secrets, state, types,
};

pub use types::Input;

pub type HandleResult = (Result<types::Verdict, types::Failure>,);
pub type BatchResult = (types::Acknowledgement,);
