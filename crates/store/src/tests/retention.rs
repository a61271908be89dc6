//! Retention by the store's own clock, which these tests move.

use std::time::Duration;

use clock::Clock;
use control::CompactOptions;

use super::rig::Rig;
use crate::Store;
use crate::points::fixtures::report;

/// Opens a store with one point at the present time, on a clock that stands still.
async fn store_with_a_point() -> (Rig, Store) {
    let rig = Rig::with_clock(Clock::manual(Clock::system().now()));
    let store = rig.open("node").await;
    store.appender().append(vec![report("m", "h", &[(rig.clock.now_ms(), 1.0)])]).await.unwrap();
    store.appender().flush().await.unwrap();
    (rig, store)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clock_that_is_far_ahead_expires_nothing_until_the_operator_trusts_it() {
    let (rig, store) = store_with_a_point().await;
    drop(store);
    rig.clock.advance(Duration::from_hours(30 * 24));
    let store = rig.open("node").await;

    let doubted = store.compactor().compact(&CompactOptions::default()).await.unwrap();
    assert_eq!((doubted.expired_files, rig.table_rows().await), (0, 1));
    assert!(doubted.held_expiry.as_ref().is_some_and(|text| text.contains("--trust-clock")), "{doubted:?}");
    assert_eq!(store.backlog(rig.clock.now_ms()).held_expiry, doubted.held_expiry);

    let options = CompactOptions { trust_clock: true, ..CompactOptions::default() };
    let trusted = store.compactor().compact(&options).await.unwrap();
    assert!(trusted.expired_files > 0 && trusted.held_expiry.is_none(), "{trusted:?}");
    assert_eq!(rig.table_rows().await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_vacuumed_after_the_clock_jumps_under_a_running_store() {
    let (rig, store) = store_with_a_point().await;
    assert_eq!(store.compactor().compact(&CompactOptions::default()).await.unwrap().merged_files, 1);
    rig.clock.advance(Duration::from_hours(12));
    assert_eq!(store.compactor().compact(&CompactOptions::default()).await.unwrap().deleted_files, 0);

    let options = CompactOptions { trust_clock: true, ..CompactOptions::default() };
    assert_eq!(store.compactor().compact(&options).await.unwrap().deleted_files, 1);
}
