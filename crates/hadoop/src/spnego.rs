//! The server's side of SPNEGO: checks a client's Kerberos ticket with the system's GSSAPI library.
//!
//! The library is loaded at run time, so that howdah builds and runs on machines without it. The
//! crates that wrap the accepting side all link it at build time.

#![expect(unsafe_code, reason = "calls into the system's GSSAPI")]

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};

use libloading::Library;

use crate::error::Error;

const LIBRARY: &str = if cfg!(target_os = "macos") { "libgssapi_krb5.dylib" } else { "libgssapi_krb5.so.2" };
// RFC 2744 calls these `GSS_S_COMPLETE`, `GSS_C_GSS_CODE` and `GSS_C_MECH_CODE`.
const COMPLETE: u32 = 0;
const GENERAL_STATUS: c_int = 1;
const MECHANISM_STATUS: c_int = 2;

type Handle = *mut c_void;
/// RFC 2744's `gss_accept_sec_context`.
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

/// Why a client's token was refused, in the words of the GSSAPI library.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TokenError(String);

/// Checks the SPNEGO tokens of clients.
pub struct Acceptor {
    accept: Accept,
    delete_context: unsafe extern "C" fn(*mut u32, *mut Handle, *mut Buffer) -> u32,
    display_status: unsafe extern "C" fn(*mut u32, u32, c_int, Handle, *mut u32, *mut Buffer) -> u32,
    release_buffer: unsafe extern "C" fn(*mut u32, *mut Buffer) -> u32,
    /// The functions above stay valid for as long as this is loaded.
    _library: Library,
}

impl Acceptor {
    /// Returns an acceptor of tickets for any service in `keytab`. The library has one keytab for the whole process.
    pub fn new(keytab: &Path) -> Result<Self, Error> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::Unsupported(format!("cannot use {LIBRARY}: {cause}; install MIT Kerberos's libraries"))
        };
        let keytab = CString::new(keytab.as_os_str().as_bytes()).map_err(|cause| unusable(&cause))?;
        // SAFETY: the types are those of RFC 2744 and of MIT's gssapi_krb5.h, and the path is copied.
        let load = || unsafe {
            let library = Library::new(LIBRARY)?;
            let register_keytab: unsafe extern "C" fn(*const c_char) -> u32 =
                *library.get("krb5_gss_register_acceptor_identity")?;
            register_keytab(keytab.as_ptr());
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

    /// Checks a client's token, and returns the token with which the server proves its own identity. This blocks.
    ///
    /// Kerberos needs only one round trip, so a mechanism that needs more is refused.
    pub fn accept_token(&self, token: &[u8]) -> Result<Vec<u8>, TokenError> {
        let input = Buffer { len: token.len(), bytes: token.as_ptr().cast_mut() };
        let mut minor = 0;
        let mut context = null_mut();
        let mut output = Buffer::EMPTY;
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

    /// Asks the library for the message of a status code.
    fn describe(&self, status: u32, kind: c_int) -> TokenError {
        let mut minor = 0;
        let mut position = 0;
        let mut text = Buffer::EMPTY;
        // SAFETY: all pointers are to live values, and the library fills `text` or leaves it empty.
        unsafe {
            (self.display_status)(&raw mut minor, status, kind, null_mut(), &raw mut position, &raw mut text);
            TokenError(String::from_utf8_lossy(&self.take(text)).into_owned())
        }
    }

    /// Copies the bytes out of `buffer`, and releases it. It must be empty, or have been filled by the library.
    unsafe fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.bytes.is_null() {
            return Vec::new();
        }
        // SAFETY: the library's buffer holds `len` bytes until it is released.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.bytes, buffer.len).to_vec();
            let mut minor = 0;
            (self.release_buffer)(&raw mut minor, &raw mut buffer);
            bytes
        }
    }
}

impl Buffer {
    const EMPTY: Self = Self { len: 0, bytes: null_mut() };
}
