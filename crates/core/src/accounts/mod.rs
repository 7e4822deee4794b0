//! Accounts: finding them, their dates, and writing their files.

pub mod ageing;
pub mod caches;
pub mod groups;
pub mod history;
pub mod lock;
pub mod lookup;
pub mod shadow;
