//! Generated from the WIT: the imports once, and each world's export beside them.

wit_bindgen::generate!({
    path: "wit",
    world: "pull-handler",
    pub_export_macro: true,
    export_macro_name: "export_pull",
    additional_derives: [PartialEq, Eq],
});

pub mod batch {
    wit_bindgen::generate!({
        path: "wit",
        world: "batch-handler",
        pub_export_macro: true,
        export_macro_name: "export_batch",
        with: {
            "wasmill:handler/types@0.1.0": crate::bindings::wasmill::handler::types,
            "wasmill:handler/records@0.1.0": crate::bindings::wasmill::handler::records,
            "wasmill:handler/outputs@0.1.0": crate::bindings::wasmill::handler::outputs,
            "wasmill:handler/log@0.1.0": crate::bindings::wasmill::handler::log,
            "wasmill:handler/config@0.1.0": crate::bindings::wasmill::handler::config,
            "wasmill:handler/secrets@0.1.0": crate::bindings::wasmill::handler::secrets,
            "wasmill:handler/metrics@0.1.0": crate::bindings::wasmill::handler::metrics,
            "wasmill:handler/state@0.1.0": crate::bindings::wasmill::handler::state,
        },
    });
}

pub mod http {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package wasmill:sdk; world http { import wasmill:handler/http@0.1.0; }",
        generate_all,
    });
}
