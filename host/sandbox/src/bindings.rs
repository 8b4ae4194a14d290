//! The WIT's types, and an `input` that is copied straight from its record into the guest.

use std::mem::MaybeUninit;

use wasmtime::component::__internal::{
    CanonicalAbiInfo, InstanceType, InterfaceType, LowerContext,
};
use wasmtime::component::{ComponentType, Lower};

use crate::Call;

mod generated {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "
            package wasmill:host;
            world host {
                include wasmill:handler/handler@0.1.0;
                include wasmill:handler/pull-handler@0.1.0;
                use wasmill:handler/types@0.1.0.{acknowledgement};
            }",
        world: "wasmill:host/host",
        imports: { default: trappable },
    });
}

pub use generated::wasmill::handler::{
    config, log, metrics, outputs, pull, records, secrets, state, types,
};

pub type HandleResult = (Result<types::Verdict, types::Failure>,);
pub type BatchResult = (types::Acknowledgement,);

/// The generated `input` owns its key and value, which would cost two allocations and two copies
/// for each record. What a host function returns cannot borrow, so this shares the record instead,
/// and lowers a view of it.
pub struct Input {
    pub partition: i32,
    pub call: Call,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct View<'a> {
    partition: i32,
    offset: i64,
    timestamp: Option<i64>,
    attempt: u32,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
}

impl Input {
    #[inline]
    fn view(&self) -> View<'_> {
        let Call { record, attempt } = &self.call;
        View {
            partition: self.partition,
            offset: record.offset(),
            timestamp: record.timestamp(),
            attempt: *attempt,
            key: record.key(),
            value: record.value(),
        }
    }
}

#[expect(unsafe_code, reason = "wasmtime's traits are unsafe to implement")]
// SAFETY: every item is `View`'s, which wasmtime derived.
unsafe impl ComponentType for Input {
    type Lower = <View<'static> as ComponentType>::Lower;

    const ABI: CanonicalAbiInfo = View::ABI;

    fn typecheck(ty: &InterfaceType, types: &InstanceType<'_>) -> wasmtime::Result<()> {
        View::typecheck(ty, types)
    }
}

#[expect(unsafe_code, reason = "wasmtime's traits are unsafe to implement")]
// SAFETY: it lowers a `View`, whose layout the implementation above declares.
unsafe impl Lower for Input {
    #[inline]
    fn linear_lower_to_flat<T>(
        &self,
        cx: &mut LowerContext<'_, T>,
        ty: InterfaceType,
        dst: &mut MaybeUninit<Self::Lower>,
    ) -> wasmtime::Result<()> {
        self.view().linear_lower_to_flat(cx, ty, dst)
    }

    #[inline]
    fn linear_lower_to_memory<T>(
        &self,
        cx: &mut LowerContext<'_, T>,
        ty: InterfaceType,
        offset: usize,
    ) -> wasmtime::Result<()> {
        self.view().linear_lower_to_memory(cx, ty, offset)
    }
}
