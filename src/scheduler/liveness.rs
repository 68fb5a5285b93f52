//! Finds out whether the process can still do anything, for the health service's `liveness`.
//!
//! An unreachable database, a full disk or a slow model is not the process's fault, and a restart would not help. So
//! this checks only that the blocking pool and the store's writer still respond. If the async runtime's own threads are
//! stuck, no health check is answered at all.

use std::sync::Arc;

use crate::runtime::Host;

pub async fn watch_for_stalls(host: Arc<Host>) {
    let patience = host.limits.stuck_s.duration();
    loop {
        let mut answered = std::pin::pin!(async {
            crate::util::blocking::always(|| ()).await;
            host.store.take_turn().await;
        });
        if host.clock.within(patience, &mut answered).await.is_none() {
            tracing::error!("not live: the store's writer or the blocking pool has not answered in limits.stuck_s");
            host.health.send_modify(|health| health.is_stuck = true);
            answered.await;
            tracing::info!("live again");
            host.health.send_modify(|health| health.is_stuck = false);
        }
        host.clock.sleep(patience / 4).await;
    }
}
