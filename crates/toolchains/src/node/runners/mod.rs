//! JavaScript test runners. Where a runner names files, a test's id is `file > suite > title`.

mod ava;
mod bun;
mod collector;
mod jest;
mod mocha;
mod node_test;
mod node_test_output;
mod stack;
mod tap;
mod uvu;
mod vitest;

use crate::toolchain::Runner;

pub(super) const RUNNERS: [&dyn Runner; 8] =
    [&node_test::NodeTest, &jest::Jest, &vitest::Vitest, &mocha::Mocha, &ava::Ava, &bun::Bun, &tap::Tap, &uvu::Uvu];

fn is_number(value: &str) -> bool {
    value.parse::<u32>().is_ok()
}
