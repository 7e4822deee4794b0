//! Putting off interruptions while the stacks are half switched.

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use yescrypt_core::{Context, Result};

/// While it lives, a hang-up, an interrupt or a request to end waits, here and in new children.
pub struct Held(SigSet);

impl Held {
    pub fn new() -> Result<Self> {
        SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM])
            .thread_swap_mask(SigmaskHow::SIG_BLOCK)
            .map(Self)
            .context("cannot hold signals")
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _ = self.0.thread_set_mask();
    }
}
