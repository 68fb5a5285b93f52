//! The servers that are up, among which callers choose at random.

use std::sync::{Arc, Mutex};

use super::store::FakeStore;
use super::world::World;
use crate::scheduler::Scheduler;
use crate::util::blocking::lock;

#[derive(Clone)]
pub struct Server {
    pub scheduler: Arc<Scheduler>,
    pub store: Arc<FakeStore>,
}

pub type Servers = Arc<Mutex<Vec<Server>>>;

pub fn any_of(world: &World, servers: &Servers) -> Arc<Scheduler> {
    world.pick(&lock(servers)).unwrap().scheduler
}
