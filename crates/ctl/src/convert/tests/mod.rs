//! The converter's rules, with no root.

mod formats;
mod random;
mod rules;
pub mod site;
