//! A kernel's entry points, and calling them safely.

use std::fmt;

use super::lane::{Cell, Sboxes, Step};
use super::mix::{self, Operands};

pub(super) type Pwx = unsafe fn(&mut [Operands<'_>], usize, bool);
type Salsa = fn(&[Cell], &mut [Cell]);

/// An implementation of the inner loop that this processor can run.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub(super) name: &'static str,
    pub(super) rounds: u32,
    /// For one lane, and for two. Only [`Kernel::all`] picks them, after checking the processor.
    pub(super) pwx: [Pwx; 2],
    pub(super) salsa: Salsa,
}

impl Kernel {
    pub(super) fn of<V: mix::Vector, const ROUNDS: u32>(name: &'static str) -> Self {
        let pwx = [mix::pwx::<[V; 4], 1, ROUNDS>, mix::pwx::<[V; 4], 2, ROUNDS>];
        Self { name, rounds: ROUNDS, pwx, salsa: mix::salsa_block::<V> }
    }

    /// A short name, such as `avx2`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn rounds(&self) -> u32 {
        self.rounds
    }

    /// MixSalsa.
    pub(crate) fn mix_salsa(&self, from: &[Cell], to: &mut [Cell]) {
        (self.salsa)(from, to);
    }

    /// MixPwx on one or two lanes at once. A lane's S-boxes must stay with one kernel.
    #[inline(always)]
    pub(crate) fn mix_pwx<const LANES: usize>(&self, steps: [(Step<'_>, &mut Sboxes); LANES]) {
        let mut shape = None;
        let mut lanes = steps.map(|(step, sboxes)| {
            let (operands, cells, writes) = Operands::of(step, sboxes);
            assert!(cells > 0 && *shape.get_or_insert((cells, writes)) == (cells, writes));
            operands
        });
        let Some((cells, writes)) = shape else { return };
        // SAFETY: the processor has this kernel's instructions. `Operands::of` took each pointer
        // from a live slice of `cells` cells, and `with` from a mutable one if `writes` is set.
        unsafe { self.pwx[LANES - 1](&mut lanes, cells, writes) }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({}, {} rounds)", self.name, self.rounds)
    }
}
