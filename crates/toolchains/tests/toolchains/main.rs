mod commands;
mod discovery;
mod fixtures;
mod junit;
mod reports;
mod support;
