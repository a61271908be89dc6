//! howdah with all its commands.

fn main() {
    howdah::full();
}
