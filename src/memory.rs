//! Tunes glibc's allocator, so that the resident size stays close to the memory in use. Elsewhere this does nothing.

/// Has buffers above 256 KiB go back to the system when they are freed. Left alone, glibc raises this threshold
/// whenever a large buffer is freed, and then keeps such buffers in each thread's heap.
pub fn return_large_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    mallopt(libc::M_MMAP_THRESHOLD, 256 * 1024);
}

/// Keeps freed buffers of up to 4 MiB for reuse. A collector needs buffers of the same sizes again and again, and
/// each page that comes fresh from the system costs a page fault.
pub fn reuse_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        mallopt(libc::M_MMAP_THRESHOLD, 4 * 1024 * 1024);
        mallopt(libc::M_TRIM_THRESHOLD, 8 * 1024 * 1024);
    }
}

/// Has all threads use one heap, because each further heap keeps its own free space. An agent's threads are so idle
/// that they do not contend for it.
pub fn share_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    mallopt(libc::M_ARENA_MAX, 1);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "glibc has no other interface for these settings")]
fn mallopt(parameter: std::ffi::c_int, value: std::ffi::c_int) {
    // SAFETY: the function takes two integers, and rejects those that it does not know.
    unsafe { libc::mallopt(parameter, value) };
}
