//! howdah with all its commands.

fn main() -> std::process::ExitCode {
    howdah::full()
}
