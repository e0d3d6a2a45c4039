alter table destinations add column name text;
