//! The ledger's schema. A released migration is never edited: a change is a new one.

mod m0001_ledger;
mod m0002_compact;
mod m0003_publications;
mod m0004_accounts;
mod m0005_changes;
mod m0006_packed_snapshots;
mod m0007_holds;
mod m0008_witnesses;
mod m0009_plans;

use sea_orm_migration::{MigrationTrait, MigratorTrait};

pub struct Migrator;

impl MigratorTrait for Migrator {
    fn migrations() -> Vec<Box<dyn MigrationTrait>> {
        vec![
            Box::new(m0001_ledger::Migration),
            Box::new(m0002_compact::Migration),
            Box::new(m0003_publications::Migration),
            Box::new(m0004_accounts::Migration),
            Box::new(m0005_changes::Migration),
            Box::new(m0006_packed_snapshots::Migration),
            Box::new(m0007_holds::Migration),
            Box::new(m0008_witnesses::Migration),
            Box::new(m0009_plans::Migration),
        ]
    }
}
