//! `yescryptctl`.

fn main() -> std::process::ExitCode {
    yescryptctl::main()
}
