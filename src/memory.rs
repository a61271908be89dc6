//! Keeping the resident size close to what is in use.

/// glibc raises this bound whenever a large buffer is freed, and then keeps such buffers in each
/// thread's heap. Setting it has them go back to the system.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "glibc has no other way to set it from within")]
pub fn return_large_buffers() {
    // SAFETY: it takes two numbers, and no other thread runs yet.
    unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 512 * 1024) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn return_large_buffers() {}
