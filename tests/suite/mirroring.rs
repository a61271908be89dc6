//! The mirror's rules, with the real binary.

use anyhow::Result;
use xtask::Howdah;

use super::{Destination, Files, Source, assert_same, history, noise};

const MIB: usize = 1024 * 1024;

struct Run<'a> {
    howdah: &'a Howdah,
    source: &'a mut dyn Source,
    destination: &'a mut dyn Destination,
    /// What the destination must hold outside the dot folder.
    expected: Files,
    /// What it must hold inside.
    set_aside: Vec<Vec<u8>>,
}

/// `howdah` must have an empty data directory.
pub fn check_mirroring(howdah: &Howdah, source: &mut dyn Source, destination: &mut dyn Destination) -> Result<()> {
    let mut run = Run { howdah, source, destination, expected: Files::new(), set_aside: Vec::new() };
    run.a_rolling_log_keeps_its_history_through_compaction()?;
    run.a_live_snappy_log_is_cut_at_a_chunk()?;
    run.odd_names_and_reopened_files_are_mirrored()?;
    run.replaced_and_deleted_sources_lose_nothing()?;
    run.a_single_log_grows_by_its_new_bytes_and_ends_with_no_twin()?;
    run.a_lost_ledger_sends_nothing_again()
}

impl Run<'_> {
    fn a_rolling_log_keeps_its_history_through_compaction(&mut self) -> Result<()> {
        let (marker, part) = ("eventlog_v2_r/appstatus_r", |index: u64| format!("eventlog_v2_r/events_{index}_r.zstd"));
        self.write(&format!("{marker}.inprogress"), b"")?;
        for index in 1..=11 {
            self.flush(&part(index), &noise(index, 900))?;
            if index % 5 == 1 {
                self.push()?;
            }
            self.write(&part(index), b"the end of the part")?;
        }
        self.flush(&part(12), b"the last part")?;
        self.push()?;

        let compacted = format!("{}.compact", part(2));
        self.source.flush(&format!("{compacted}.inprogress"), b"fewer events")?;
        self.push()?;
        self.source.close(&format!("{compacted}.inprogress"))?;
        self.source.rename(&format!("{compacted}.inprogress"), &compacted)?;
        (1..=2).try_for_each(|index| self.source.delete(&part(index)))?;
        self.source.close(&part(12))?;
        self.finish(marker)?;
        self.push()
    }

    fn a_live_snappy_log_is_cut_at_a_chunk(&mut self) -> Result<()> {
        let live = "s.snappy.inprogress";
        self.flush(live, b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01\0\0\0\x03one")?;
        self.source.flush(live, b"\0\0\0\x03t")?;
        self.push()?;
        self.expected.entry(live.to_owned()).or_default().extend(b"\0\0\0\x03t");
        self.write(live, b"wo")?;
        self.finish("s.snappy")?;
        self.push()
    }

    fn odd_names_and_reopened_files_are_mirrored(&mut self) -> Result<()> {
        let name = "a dir/50%25 + 日志 & <x>?#.log";
        self.write(name, b"closed")?;
        self.write("empty", b"")?;
        self.push()?;
        for more in [&b", reopened"[..], b", and flushed again"] {
            self.flush(name, more)?;
            self.push()?;
        }
        self.source.close(name)?;
        self.replace(name, b"set aside under its odd name")
    }

    fn replaced_and_deleted_sources_lose_nothing(&mut self) -> Result<()> {
        let mut bytes = noise(20, 30_000);
        self.write("replaced", &bytes)?;
        self.push()?;
        bytes[15_000] ^= 1;
        self.replace("replaced", &bytes)?;
        self.replace("replaced", &bytes[..10_000])?;
        self.replace("replaced", &noise(21, 40_000))?;
        self.source.delete("replaced")?;
        self.push()
    }

    fn a_single_log_grows_by_its_new_bytes_and_ends_with_no_twin(&mut self) -> Result<()> {
        for (seed, len) in [(30, 9 * MIB), (31, 1000)] {
            self.flush("app+1.inprogress", &noise(seed, len))?;
            self.push()?;
        }
        self.write("app+1.inprogress", b"the end")?;
        self.finish("app+1")?;
        self.push()?;
        let expected = [("new", 9 * MIB as u64), ("append", 1000), ("finish", 7), ("retire", 0)];
        assert_eq!(history(self.howdah, "app+1")?, expected.map(|(action, sent)| (action.to_owned(), sent)));
        Ok(())
    }

    fn a_lost_ledger_sends_nothing_again(&mut self) -> Result<()> {
        std::fs::remove_dir_all(self.howdah.path("data"))?;
        self.push()?;
        assert!(history(self.howdah, "/")?.iter().all(|(action, sent)| action == "adopt" && *sent == 0));
        self.howdah.run(&format!("verify --deep {} {}", self.source.url(), self.destination.url())).map(drop)
    }

    fn flush(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.expected.entry(name.to_owned()).or_default().extend(bytes);
        self.source.flush(name, bytes)
    }

    fn write(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.flush(name, bytes)?;
        self.source.close(name)
    }

    fn finish(&mut self, name: &str) -> Result<()> {
        let twin = format!("{name}.inprogress");
        let bytes = self.expected.remove(&twin).unwrap_or_default();
        self.expected.insert(name.to_owned(), bytes);
        self.source.rename(&twin, name)
    }

    fn replace(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.source.delete(name)?;
        self.set_aside.extend(self.expected.remove(name));
        self.write(name, bytes)?;
        let verdict = self.howdah.attempt(&format!("verify {} {}", self.source.url(), self.destination.url()))?;
        assert!(verdict.code == Some(1) && verdict.stdout.contains(name), "{verdict:?}");
        self.push()
    }

    fn push(&mut self) -> Result<()> {
        let ends = format!("{} {}", self.source.url(), self.destination.url());
        self.howdah.run(&format!("push --once {ends}"))?;
        let (aside, mirrored): (Files, Files) =
            self.destination.files()?.into_iter().partition(|(key, _)| key.starts_with(".howdah/"));
        assert_same(&mirrored, &self.expected);
        assert_eq!(aside.len(), self.set_aside.len());
        assert!(self.set_aside.iter().all(|bytes| aside.values().any(|kept| kept == bytes)));
        self.howdah.run(&format!("verify {ends}")).map(drop)
    }
}
