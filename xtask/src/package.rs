//! The deb, the rpm, the tarball and the wheel, and the build for an old glibc that goes into them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::tools::checkout;
use crate::{Tools, run};

const GLIBC: (u32, u32) = (2, 17);
const BINARIES: [&str; 2] = ["howdah", "howdah-slim"];
const SUMMARY: &str = "A flight recorder for Hadoop and Spark clusters";
const DESCRIPTION: &str = "Ships event logs to S3, collects metrics, and shows both after the cluster is gone.";

/// Each file of `packaging/`, its mode, and its directory in the packages.
const FILES: [(&str, &str, &str); 13] = [
    ("howdah.toml", "644", "etc/howdah"),
    ("environment", "644", "etc/howdah"),
    ("howdah-agent.service", "644", "usr/lib/systemd/system"),
    ("howdah-server.service", "644", "usr/lib/systemd/system"),
    ("howdahctl", "755", "usr/sbin"),
    ("howdah-ambari", "755", "usr/sbin"),
    ("emr-bootstrap.sh", "755", "usr/share/howdah"),
    ("alerts.yml", "644", "usr/share/howdah"),
    ("rules.yml", "644", "usr/share/howdah"),
    ("grafana-hosts.json", "644", "usr/share/howdah"),
    ("grafana-hdfs.json", "644", "usr/share/howdah"),
    ("grafana-yarn.json", "644", "usr/share/howdah"),
    ("../LICENSE", "644", "usr/share/howdah"),
];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/howdah"),
    ("zsh", "zsh/site-functions/_howdah"),
    ("fish", "fish/vendor_completions.d/howdah.fish"),
];

/// A processor, under the names that each tool has for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Architecture {
    name: &'static str,
    debian: &'static str,
    conda: &'static str,
}

/// What goes into one set of packages.
#[derive(Clone, Copy)]
pub struct Contents<'a> {
    /// The directory with both binaries.
    pub binaries: &'a Path,
    /// A `howdah` that runs on this machine, to write the manual and the completions.
    pub native: &'a Path,
    /// The processor that the binaries run on.
    pub architecture: Architecture,
    /// Such as `0.1.0`.
    pub version: &'a str,
}

/// The files of a package, laid out as on a machine.
pub struct Staged<'a> {
    contents: &'a Contents<'a>,
    dir: tempfile::TempDir,
}

impl Architecture {
    const ALL: [Self; 2] = [
        Self { name: "x86_64", debian: "amd64", conda: "64" },
        Self { name: "aarch64", debian: "arm64", conda: "aarch64" },
    ];

    /// Finds a processor by Rust's name for it, or by Debian's.
    pub fn named(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|known| [known.name, known.debian].contains(&name));
        found.with_context(|| format!("cannot package for {name}; the architectures are x86_64 and aarch64"))
    }

    /// The processor of this machine.
    pub fn native() -> Result<Self> {
        Self::named(std::env::consts::ARCH)
    }

    /// Has `cargo`, which is a release build, compile and link against the old glibc. Returns the directory of the binaries.
    pub fn build(self, tools: &Tools, cargo: &mut Command, target_dir: &Path) -> Result<PathBuf> {
        let triple = format!("{}-unknown-linux-gnu", self.name);
        let toolchain = tools.old_gcc(self.conda, GLIBC)?;
        let program = |name: &str| toolchain.join(format!("bin/{}-conda-linux-gnu-{name}", self.name));
        if self != Self::native()? {
            run(Command::new("rustup").args(["target", "add", &triple]))?;
        }
        // A variable would apply to build scripts as well, and have them all built again.
        let linker = format!("target.{triple}.rustflags=['-Clinker={}']", program("gcc").display());
        cargo.args(["--locked", "--target", &triple, "--config", &linker]);
        cargo.env(format!("CC_{triple}"), program("gcc")).env(format!("AR_{triple}"), program("ar"));
        ensure!(cargo.status()?.success(), "the build for {triple} failed");

        let dir = target_dir.join(&triple).join("release");
        let sysroot = toolchain.join(format!("{}-conda-linux-gnu/sysroot", self.name));
        for binary in BINARIES.map(|name| dir.join(name)) {
            let (major, minor) = newest_glibc(&run(Command::new("readelf").args(["--dynamic", "-V"]).arg(&binary))?)?;
            ensure!((major, minor) <= GLIBC, "{} needs glibc {major}.{minor}", binary.display());
            let version = self.run_on(&sysroot, &program("gcc"), &binary)?;
            println!("{}: needs glibc {major}.{minor}, and starts on it: {}", binary.display(), version.trim());
        }
        Ok(dir)
    }

    /// Runs the binary's `--version` under the loader of the old glibc, which must bind every symbol.
    fn run_on(self, sysroot: &Path, gcc: &Path, binary: &Path) -> Result<String> {
        let libraries = sysroot.join("lib64");
        let loader = libraries.join(format!("ld-{}.{}.so", GLIBC.0, GLIBC.1));
        let mut command = Command::new(&loader);
        if self != Self::native()? {
            let emulator = format!("qemu-{}", self.name);
            Tools::require(&emulator, "qemu-user")?;
            command = Command::new(emulator);
            command.arg(&loader);
        }
        let libgcc = PathBuf::from(run(Command::new(gcc).arg("-print-file-name=libgcc_s.so.1"))?.trim());
        let path = std::env::join_paths([libraries, libgcc.with_file_name("")])?;
        run(command.env("LD_BIND_NOW", "1").arg("--library-path").arg(path).arg(binary).arg("--version"))
    }
}

impl<'a> Staged<'a> {
    pub fn new(contents: &'a Contents<'a>) -> Result<Self> {
        let staged = Self { contents, dir: tempfile::tempdir()? };
        let root = staged.root();
        let install = |file: PathBuf, mode, dir: &str| {
            run(Command::new("install")
                .args(["-D", "--mode", mode, "--target-directory"])
                .arg(root.join(dir))
                .arg(file))
        };
        for (name, mode, dir) in FILES {
            install(checkout("packaging").join(name), mode, dir)?;
        }
        for name in BINARIES {
            install(contents.binaries.join(name), "755", "usr/bin")?;
        }
        for (shell, path) in COMPLETIONS {
            let path = root.join("usr/share").join(path);
            fs::create_dir_all(path.parent().context("no directory")?)?;
            fs::write(path, run(Command::new(contents.native).env_clear().args(["completions", shell]))?)?;
        }
        let manual = root.join("usr/share/man/man1");
        fs::create_dir_all(&manual)?;
        run(Command::new(contents.native).env_clear().arg("manual").arg(&manual))?;
        run(Command::new("gzip").args(["--recursive", "--no-name"]).arg(manual))?;
        run(Command::new("chmod").args(["--recursive", "u=rwX,go=rX"]).arg(&root))?;
        Ok(staged)
    }

    /// Writes the package into `out`, and returns its path.
    pub fn deb(&self, out: &Path) -> Result<PathBuf> {
        let Contents { version, architecture: Architecture { debian, .. }, .. } = self.contents;
        let about = self.root().join("DEBIAN");
        let file = out.join(format!("howdah_{version}_{debian}.deb"));
        fs::create_dir(&about)?;
        let control = format!(
            "Package: howdah\nVersion: {version}\nArchitecture: {debian}\nMaintainer: The howdah authors\nSection: admin\n\
             Priority: optional\nDepends: libc6 (>= {}.{}), libgcc-s1 | libgcc1, passwd\n\
             Recommends: ca-certificates, curl, jq, libcap2-bin, libgssapi-krb5-2\nDescription: {SUMMARY}\n {DESCRIPTION}\n",
            GLIBC.0, GLIBC.1
        );
        fs::write(about.join("control"), control)?;
        fs::write(about.join("conffiles"), "/etc/howdah/howdah.toml\n/etc/howdah/environment\n")?;
        for (script, name) in [("after-install.sh", "postinst"), ("before-removal.sh", "prerm")] {
            fs::copy(checkout("packaging").join(script), about.join(name))?;
        }
        run(Command::new("chmod").args(["--recursive", "u=rwX,go=rX"]).arg(&about))?;
        // Old versions of dpkg and rpm know no zstd.
        run(Command::new("dpkg-deb")
            .args(["--root-owner-group", "-Zgzip", "-z3", "--build"])
            .arg(self.root())
            .arg(&file))?;
        fs::remove_dir_all(about)?;
        Ok(file)
    }

    /// Writes the package into `out`, and returns its path.
    pub fn rpm(&self, out: &Path) -> Result<PathBuf> {
        Tools::require("rpmbuild", "rpm")?;
        let Contents { version, architecture: Architecture { name, .. }, .. } = self.contents;
        let script = |name| fs::read_to_string(checkout("packaging").join(name));
        let spec = format!(
            "%define _binary_payload w3.gzdio\n%define _build_id_links none\n%define __os_install_post %{{nil}}\n\
             %define _rpmfilename %%{{NAME}}-%%{{VERSION}}.%%{{ARCH}}.rpm\n\
             Name: howdah\nVersion: {version}\nRelease: 1\nSummary: {SUMMARY}\nLicense: Apache-2.0\n\
             AutoReqProv: no\nRequires: glibc >= {}.{}, libgcc, util-linux\nRequires(post): shadow-utils\n\
             %description\n{DESCRIPTION}\n%install\ncp -a '{}'/. %{{buildroot}}\n%post\n{}%preun\n{}\
             %files\n%dir %attr(0750, root, root) /etc/howdah\n%config(noreplace) /etc/howdah/*\n/usr/bin/*\n/usr/sbin/*\n\
             /usr/lib/systemd/system/*\n/usr/share/howdah\n/usr/share/man/man1/*\n{}",
            GLIBC.0,
            GLIBC.1,
            self.root().display(),
            script("after-install.sh")?,
            script("before-removal.sh")?,
            COMPLETIONS.map(|(_, path)| format!("/usr/share/{path}\n")).concat()
        );
        let work = self.dir.path().join("rpm");
        fs::write(work.with_extension("spec"), spec)?;
        let places =
            [("_topdir", &*work), ("_rpmdir", out)].map(|(name, dir)| format!("--define={name} {}", dir.display()));
        run(Command::new("rpmbuild").args(["-bb", "--target", name]).args(places).arg(work.with_extension("spec")))?;
        Ok(out.join(format!("howdah-{version}.{name}.rpm")))
    }

    /// Writes the tarball into `out`, and returns its path. It unpacks to one directory with `bin`, `etc` and `share`.
    pub fn tarball(&self, out: &Path) -> Result<PathBuf> {
        let stem = format!("howdah-{}", self.contents.version);
        let file = out.join(format!("{stem}-linux-{}.tar.gz", self.contents.architecture.name));
        let mut tar = Command::new("tar");
        tar.args(["--create", "--use-compress-program=gzip -3", "--owner=0", "--group=0", "--sort=name", "--file"]);
        tar.arg(&file).arg(format!("--transform=s,^usr,{stem},;s,^etc,{stem}/etc,"));
        run(tar.args(["usr", "etc"]).current_dir(self.root()))?;
        Ok(file)
    }

    /// Writes a Python wheel into `out`, and returns its path. It holds only `howdah`, which pip puts on the path.
    pub fn wheel(&self, tools: &Tools, out: &Path) -> Result<PathBuf> {
        let Contents { version, architecture: Architecture { name, .. }, binaries, .. } = self.contents;
        let platform = format!("manylinux_{}_{}_{name}", GLIBC.0, GLIBC.1);
        let root = self.dir.path().join("wheel");
        let (about, scripts) =
            (root.join(format!("howdah-{version}.dist-info")), root.join(format!("howdah-{version}.data/scripts")));
        run(Command::new("install").args(["-D", "--target-directory"]).arg(scripts).arg(binaries.join("howdah")))?;
        fs::create_dir_all(about.join("licenses"))?;
        fs::copy(checkout("LICENSE"), about.join("licenses/LICENSE"))?;
        let metadata = format!(
            "Metadata-Version: 2.4\nName: howdah\nVersion: {version}\nSummary: {SUMMARY}\nLicense-Expression: Apache-2.0\n\
             License-File: LICENSE\n\n{DESCRIPTION}\n"
        );
        fs::write(about.join("METADATA"), metadata)?;
        let wheel = format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: py3-none-{platform}\n");
        fs::write(about.join("WHEEL"), wheel)?;
        run(Command::new(tools.wheel()?).arg("pack").arg(root).arg("--dest-dir").arg(out))?;
        Ok(out.join(format!("howdah-{version}-py3-none-{platform}.whl")))
    }

    fn root(&self) -> PathBuf {
        self.dir.path().join("root")
    }
}

/// The newest version of glibc that a binary needs, from `readelf`'s report of its dynamic section and versions.
fn newest_glibc(report: &str) -> Result<(u32, u32)> {
    if report.contains("PATH)") {
        bail!("the binary searches a directory of this machine for libraries");
    }
    let versions = report.split("Name: GLIBC_").skip(1).map(|rest| {
        let mut numbers = rest.split(|letter: char| !letter.is_ascii_digit()).map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    });
    let versions: Option<Vec<(u32, u32)>> = versions.collect();
    versions.and_then(|all| all.into_iter().max()).context("its glibc versions cannot be read")
}
