//! howdah without the server, for the nodes of a cluster.

fn main() {
    howdah::slim();
}
