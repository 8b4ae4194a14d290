//! Runs handlers, which are WebAssembly components, with limits and only what they were granted.
//!
//! An [`Engine`] compiles a [`Component`]. A [`Handler`] joins that with its [`Settings`] and a
//! pool of instances, and turns each [`Run`] of records into a [`Finish`]. The handlers of a
//! [`Tenant`] share its [`Quota`]. Nothing here knows of Kafka, retries or commits.

mod bindings;
mod cache;
mod capabilities;
pub mod codec;
mod compiler;
mod component;
mod engine;
mod failure;
mod grants;
mod handler;
mod holdings;
mod instance;
mod machine;
mod memory;
mod memory_state;
mod pool;
mod progress;
mod run;
mod settings;
mod stock;
mod supervise;
mod tenant;
mod text;
mod ticker;

pub use capabilities::added::Capability;
pub use capabilities::http::{
    HttpStub, OnResponse, Origin, RequestObserver, StubRequest, StubResponse, observe_requests,
};
pub use compiler::{ChildCompiler, Compiler, compile_for_parent};
pub use component::{Component, MAX_COMPONENT_BYTES, World, digest, read_component};
pub use engine::{Engine, EngineConfig};
pub use failure::{Failure, FailureKind, HostFailure};
pub use grants::{Grants, OpenDir};
pub use handler::Handler;
pub use memory_state::{MemoryState, StateEntry, StateStub};
pub use run::{Call, End, Finish, Run, Stop, Waiting};
pub use settings::{Limits, Settings};
pub use tenant::{Allotment, Quota, Tenant, Usage, thread_cpu};
/// The version that a [`Capability`] must be generated for.
pub use wasmtime;
