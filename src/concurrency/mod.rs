//! What it takes to make a change of several requests look like one step.

mod path_locks;
mod run_to_end;

pub(crate) use self::{
    path_locks::{Access, PathLocks},
    run_to_end::run_to_end,
};
