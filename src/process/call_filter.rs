//! The system calls that a sandboxed process is refused, by seccomp.

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// io_uring can open sockets without `socket`, the keyrings are the server's, two reach other processes, and Landlock does
/// not see the newer calls about mounts.
const NEVER: [i64; 9] = [
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_open_tree,
    libc::SYS_mount_setattr,
    libc::SYS_fsopen,
];
/// Without a namespace of its own, these reach the host's other processes.
const SYSTEM_V_IPC: [i64; 11] = [
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
];
/// The families that a network namespace keeps from the host. Others, such as a virtual machine's `AF_VSOCK`, lead out of it.
const PRIVATE_FAMILIES: [i32; 3] = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

/// The sockets that a process may make, beside a connected pair.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sockets {
    None,
    /// Those of its own network namespace.
    Private,
    /// Unix sockets too, since its root shows none of the host's.
    PrivateAndUnix,
    All,
}

pub fn filter(has_namespaces: bool, sockets: Sockets) -> Result<BpfProgram, BackendError> {
    let argument =
        |index, comparison, value: i32| SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value as u64);
    let always = NEVER.into_iter().chain(SYSTEM_V_IPC.into_iter().filter(|_| !has_namespaces));
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> = always.map(|call| (call, Vec::new())).collect();
    if sockets == Sockets::None {
        refused.insert(libc::SYS_socket, Vec::new());
    } else if sockets != Sockets::All {
        let families =
            PRIVATE_FAMILIES.into_iter().chain((sockets == Sockets::PrivateAndUnix).then_some(libc::AF_UNIX));
        let is_other = families.map(|family| argument(0, SeccompCmpOp::Ne, family));
        refused.insert(libc::SYS_socket, vec![SeccompRule::new(is_other.collect::<Result<_, _>>()?)?]);
    }
    if matches!(sockets, Sockets::None | Sockets::Private) {
        // A datagram socket can send to any address even though it was made as one of a pair.
        let of_type = |kind| SeccompRule::new(vec![argument(1, SeccompCmpOp::MaskedEq(0xf), kind)?]);
        refused.insert(libc::SYS_socketpair, vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?]);
    }
    if cfg!(target_arch = "x86_64") {
        // The x32 calling convention has the same calls under other numbers.
        refused.extend(refused.clone().into_iter().map(|(call, rules)| (call | 0x4000_0000, rules)));
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(refused, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}
