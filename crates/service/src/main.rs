//! `yescryptd`.

use std::alloc::System;

use zeroizing_alloc::ZeroAlloc;

/// The JSON parser copies passwords into buffers of its own, so all that is freed is wiped.
#[global_allocator]
static ALLOCATOR: ZeroAlloc<System> = ZeroAlloc(System);

fn main() -> std::process::ExitCode {
    yescryptd::main()
}
