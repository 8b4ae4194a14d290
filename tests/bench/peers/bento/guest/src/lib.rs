//! The `forward` and `json` jobs for Bento's `wasm` processor. Without `std`, whose WASI 0.2
//! imports Bento does not have.

#![no_std]

extern crate alloc;

use alloc::boxed::Box;
use core::ptr;

use order::Order;

#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

#[panic_handler]
fn trap(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}

// For `memcmp` and its kin.
#[link(name = "c")]
unsafe extern "C" {}

#[link(wasm_import_module = "bento_wasm")]
unsafe extern "C" {
    /// The address, in the high half, and the length of a buffer from `allocate`.
    safe fn v0_msg_as_bytes() -> u64;
    /// Bento copies the buffer, and passes it to `deallocate`.
    fn v0_msg_set_bytes(address: *mut u8, length: usize);
}

#[unsafe(no_mangle)]
extern "C" fn forward() {
    set_value(value());
}

#[unsafe(no_mangle)]
extern "C" fn json() {
    let value = value();
    let order: Order = serde_json::from_slice(&value).unwrap();
    set_value(serde_json::to_vec(&order.masked()).unwrap().into());
}

fn value() -> Box<[u8]> {
    let both = v0_msg_as_bytes();
    // SAFETY: Bento has filled a buffer from `allocate`, and leaves it to the guest to free.
    unsafe { boxed((both >> 32) as *mut u8, both as u32 as usize) }
}

fn set_value(value: Box<[u8]>) {
    let value = Box::into_raw(value);
    // SAFETY: the buffer is valid, and its ownership passes to Bento.
    unsafe { v0_msg_set_bytes(value.cast(), value.len()) }
}

#[unsafe(no_mangle)]
extern "C" fn allocate(length: usize) -> *mut u8 {
    Box::into_raw(Box::<[u8]>::new_uninit_slice(length)).cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deallocate(address: *mut u8, length: usize) {
    // SAFETY: Bento passes only what `set_value` gave it.
    drop(unsafe { boxed(address, length) });
}

/// # Safety
/// The arguments must describe a filled buffer that came from a `Box` and has no other owner.
unsafe fn boxed(address: *mut u8, length: usize) -> Box<[u8]> {
    // SAFETY: as the caller promises.
    unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(address, length)) }
}
