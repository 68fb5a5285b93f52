//! What a server's process uses, and caps on it.

use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
use tokio::process::Command;

use super::Server;

impl Server {
    fn status_kib(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        status.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn open_files(&self) -> Vec<std::path::PathBuf> {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().flatten();
        descriptors.flat_map(|descriptor| std::fs::read_link(descriptor.path())).collect()
    }

    pub fn set_limit(&self, resource: Resource, most: Option<u64>) {
        let maximum = getrlimit(resource).maximum;
        prlimit(Some(self.pid()), resource, Rlimit { current: most.or(maximum), maximum }).unwrap();
    }

    /// Past it an allocation fails, and the server dies.
    pub fn capped_at_1_gib(self) -> Self {
        self.set_limit(Resource::Data, Some(1 << 30));
        self
    }

    /// The same, for this much more than it has now.
    pub fn leave_room_for(&self, mib: u64) {
        self.set_limit(Resource::Data, Some((self.status_kib("VmData:") << 10) + (mib << 20)));
    }

    /// How far its resident memory rose during `work`, in MiB.
    pub async fn growth_in<T>(&self, work: impl Future<Output = T>) -> (u64, T) {
        // This resets the peak.
        std::fs::write(format!("/proc/{}/clear_refs", self.pid()), "5").unwrap();
        let before = self.status_kib("VmRSS:");
        let done = work.await;
        (self.status_kib("VmHWM:").saturating_sub(before) >> 10, done)
    }
}

/// Makes file permissions bind the program even if the tests run as root.
pub fn unprivileged(command: &mut Command) -> &mut Command {
    const OVERRIDES_OF_PERMISSIONS: [libc::c_ulong; 3] = [1, 2, 3];
    let give_up = || {
        for capability in OVERRIDES_OF_PERMISSIONS {
            // SAFETY: it takes no pointer. It fails for a user who has nothing to give up.
            unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) };
        }
        Ok(())
    };
    // SAFETY: it makes three system calls, and allocates nothing.
    unsafe { command.pre_exec(give_up) }
}
