//! Keeping the resident size close to what is in use.

#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![expect(unsafe_code, reason = "glibc has no other way to ask for these")]

/// glibc raises this bound whenever a large buffer is freed, and then keeps such buffers in each
/// thread's heap. Setting it has them go back to the system.
pub fn return_large_buffers() {
    // SAFETY: it takes two numbers.
    unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 256 * 1024) };
}

/// A collector needs buffers of the same sizes again and again, and each page that comes anew costs a fault.
pub fn reuse_buffers() {
    // SAFETY: it takes two numbers.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 * 1024 * 1024);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 * 1024 * 1024);
    }
}

/// Each thread's own heap keeps its own slack. An agent's threads are too idle to wait for each other.
pub fn share_one_heap() {
    // SAFETY: it takes two numbers.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}
