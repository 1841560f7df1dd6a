//! The `NeighborList`s that Python holds by number.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::{Error, Result};
use crate::list::ListState;

type Lists = BTreeMap<i64, Arc<Mutex<ListState>>>;

fn lists() -> MutexGuard<'static, Lists> {
    static LISTS: Mutex<Lists> = Mutex::new(BTreeMap::new());
    LISTS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn add(list: ListState) -> i64 {
    static NEXT: AtomicI64 = AtomicI64::new(1);
    let number = NEXT.fetch_add(1, Relaxed);
    lists().insert(number, Arc::new(Mutex::new(list)));
    number
}

pub(super) fn remove(number: i64) {
    let removed = lists().remove(&number);
    drop(removed);
}

pub(super) fn with<T>(number: i64, action: impl FnOnce(&mut ListState) -> Result<T>) -> Result<T> {
    let list = lists().get(&number).cloned();
    let list = list.ok_or_else(|| Error::argument("list", "a living NeighborList", number))?;
    action(&mut list.lock().unwrap_or_else(PoisonError::into_inner))
}
