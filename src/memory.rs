//! Keeping the resident size close to what is in use.

#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![expect(unsafe_code, reason = "glibc has no other way to ask for these")]

use std::ffi::{c_int, c_void};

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

/// Loading, starting and rare work touch megabytes of the binary that are not needed again for long.
pub fn release_idle_code() {
    unsafe extern "C" fn release(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: glibc passes a valid object. A segment that was never writable equals its file,
        // so a page that is used again comes back as it was.
        unsafe {
            let (object, page_len) = (&*object, libc::sysconf(libc::_SC_PAGESIZE).cast_unsigned());
            let segments = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            for segment in
                segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W == 0)
            {
                let start = object.dlpi_addr + segment.p_vaddr;
                let (start, end) = (start.next_multiple_of(page_len), (start + segment.p_memsz) / page_len * page_len);
                libc::madvise(start as *mut c_void, end.saturating_sub(start) as usize, libc::MADV_DONTNEED);
            }
        }
        // The program itself comes first, and this ends the walk.
        1
    }
    // SAFETY: the callback has the signature that glibc expects.
    unsafe { libc::dl_iterate_phdr(Some(release), std::ptr::null_mut()) };
}
