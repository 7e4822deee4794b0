//! A password module for OpenLDAP's slapd. It takes over the scheme `{CRYPT}`: `yescryptd` makes
//! the new hashes and checks the marked ones, and libcrypt checks all others as before.

#[allow(unsafe_code)]
mod libcrypt;
mod passwords;
#[allow(unsafe_code)]
mod slapd;
