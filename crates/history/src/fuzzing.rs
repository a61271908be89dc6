//! Ways in for a fuzzer.

use crate::Application;
use crate::events::Parsed;
use crate::log::codec::{Codec, Decoder, Step};

/// A log in any codec, read on after damage as a pass does.
pub fn codecs(mut input: &[u8]) {
    let Ok(codec) = Codec::of(input) else { return };
    let (mut decoder, mut output) = (Decoder::new(codec), Vec::new());
    // A few bytes of zstd can rightly stand for gigabytes.
    for _ in 0..200 {
        output.clear();
        match decoder.step(input, &mut output) {
            Step::Done { used, .. } => {
                assert!(used + output.len() > 0, "it would never end");
                input = &input[used..];
            }
            Step::NeedsMore => return,
            Step::Damaged => {
                let Some(next) = input.get(1..).and_then(|rest| codec.find_block(rest)) else { return };
                (decoder, input) = (Decoder::new(codec), &input[1 + next..]);
            }
        }
    }
}

/// Lines of events, replayed.
pub fn events(lines: &[u8]) {
    let mut application = Application::default();
    Parsed::of(lines, |_| true).events.into_iter().for_each(|event| application.apply(event));
}
