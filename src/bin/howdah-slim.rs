//! howdah without the server, for the nodes of a cluster.

fn main() -> std::process::ExitCode {
    howdah::slim()
}
