//! Each shipped library, loaded by its real server.
