//! Kerberos over HTTP, from the system's GSSAPI library.
//!
//! The library is loaded at run time, so that howdah builds and runs on machines without it. The
//! crates that wrap the accepting side all link it at build time.

#![expect(unsafe_code, reason = "calls into the system's GSSAPI")]

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};

use hadoop_native::security::gssapi::SpnegoSession;
use libloading::Library;

use crate::{Error, Identity};

const LIBRARY: &str = if cfg!(target_os = "macos") { "libgssapi_krb5.dylib" } else { "libgssapi_krb5.so.2" };
const COMPLETE: u32 = 0;
const GENERAL_STATUS: c_int = 1;
const MECHANISM_STATUS: c_int = 2;

type Handle = *mut c_void;
type Accept = unsafe extern "C" fn(
    minor: *mut u32,
    context: *mut Handle,
    credentials: Handle,
    input: *const Buffer,
    channel_bindings: *const c_void,
    client: *mut Handle,
    mechanism: *mut Handle,
    output: *mut Buffer,
    flags: *mut u32,
    lifetime: *mut u32,
    delegated: *mut Handle,
) -> u32;

/// RFC 2744's `gss_buffer_desc`.
#[repr(C)]
struct Buffer {
    len: usize,
    bytes: *mut u8,
}

/// Checks the tokens of clients.
pub struct Acceptor {
    accept: Accept,
    delete_context: unsafe extern "C" fn(*mut u32, *mut Handle, *mut Buffer) -> u32,
    display_status: unsafe extern "C" fn(*mut u32, u32, c_int, Handle, *mut u32, *mut Buffer) -> u32,
    release_buffer: unsafe extern "C" fn(*mut u32, *mut Buffer) -> u32,
    /// Keeps those functions loaded.
    _library: Library,
}

impl Acceptor {
    /// Accepts tickets for any service in `keytab`. A process has one such keytab.
    pub fn new(keytab: &Path) -> Result<Self, Error> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::Unsupported(format!("cannot use {LIBRARY}: {cause}; install MIT Kerberos's libraries"))
        };
        let keytab = CString::new(keytab.as_os_str().as_bytes()).map_err(|cause| unusable(&cause))?;
        // SAFETY: the types are those of RFC 2744 and of MIT's gssapi_krb5.h, and the path is copied.
        let load = || unsafe {
            let library = Library::new(LIBRARY)?;
            library.get::<unsafe extern "C" fn(*const c_char) -> u32>("krb5_gss_register_acceptor_identity")?(
                keytab.as_ptr(),
            );
            Ok(Self {
                accept: *library.get("gss_accept_sec_context")?,
                delete_context: *library.get("gss_delete_sec_context")?,
                display_status: *library.get("gss_display_status")?,
                release_buffer: *library.get("gss_release_buffer")?,
                _library: library,
            })
        };
        load().map_err(|cause: libloading::Error| unusable(&cause))
    }

    /// The token for the reply, or why the client's is refused. Kerberos needs one round, so a
    /// mechanism that needs more is refused. Blocks.
    pub fn accept(&self, token: &[u8]) -> Result<Vec<u8>, String> {
        let input = Buffer { len: token.len(), bytes: token.as_ptr().cast_mut() };
        let (mut minor, mut context, mut output) = (0, null_mut(), Buffer::EMPTY);
        // SAFETY: the input is only read. Every null is optional, and what the call makes is freed here.
        unsafe {
            let major = (self.accept)(
                &raw mut minor,
                &raw mut context,
                null_mut(),
                &raw const input,
                null(),
                null_mut(),
                null_mut(),
                &raw mut output,
                null_mut(),
                null_mut(),
                null_mut(),
            );
            let reply = self.take(output);
            let verdict = match (major, minor) {
                (COMPLETE, _) => Ok(reply),
                (_, 0) => Err(self.describe(major, GENERAL_STATUS)),
                _ => Err(self.describe(minor, MECHANISM_STATUS)),
            };
            if !context.is_null() {
                (self.delete_context)(&raw mut minor, &raw mut context, null_mut());
            }
            verdict
        }
    }

    fn describe(&self, status: u32, kind: c_int) -> String {
        let (mut minor, mut position, mut text) = (0, 0, Buffer::EMPTY);
        // SAFETY: all pointers are to live values, and the library fills `text` or leaves it empty.
        unsafe {
            (self.display_status)(&raw mut minor, status, kind, null_mut(), &raw mut position, &raw mut text);
            String::from_utf8_lossy(&self.take(text)).into_owned()
        }
    }

    /// `buffer` must be empty, or filled by the library.
    unsafe fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.bytes.is_null() {
            return Vec::new();
        }
        // SAFETY: the library's buffer holds `len` bytes until it is released.
        unsafe {
            let (bytes, mut minor) = (std::slice::from_raw_parts(buffer.bytes, buffer.len).to_vec(), 0);
            (self.release_buffer)(&raw mut minor, &raw mut buffer);
            bytes
        }
    }
}

impl Buffer {
    const EMPTY: Self = Self { len: 0, bytes: null_mut() };
}

impl Identity {
    /// The token for a request to `HTTP/<host>`. Blocks.
    pub fn spnego_token(&self, host: &str) -> Result<Vec<u8>, Error> {
        let token = self.kerberos().and_then(|login| SpnegoSession::with_auth("HTTP", host, login)?.step(None));
        token.map_err(|error| Error::from_rpc(host, error))
    }
}
