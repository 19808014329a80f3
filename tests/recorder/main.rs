//! The recorder, through the public API.

mod advice;
mod application;
mod page;
mod recording;
mod support;
mod updates;
