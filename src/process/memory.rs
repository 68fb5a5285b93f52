//! This process's own memory.
#![allow(unsafe_code)]

/// Returns free pages to the system. glibc keeps those in the middle of its heaps unless it is asked.
pub fn give_back_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and may be called from any thread at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}
