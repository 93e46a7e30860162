// Fills, indexes, groups and joins a table in memory.
#include "sqlite3.h"

// more code

int work(void) {
  // more work
  sqlite3 *database;
  sqlite3_open(":memory:", &database);
  return sqlite3_exec(database,
                      "CREATE TABLE item AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 40000)"
                      " SELECT i, printf('%x', i * 48271 % 65537) AS code, i % 89 AS shelf FROM n;"
                      "CREATE INDEX by_code ON item (code);"
                      "SELECT shelf, max(code) FROM item GROUP BY 1;"
                      "SELECT count(*) FROM item a JOIN item b USING (code) WHERE a.shelf < b.i;",
                      0, 0, 0);
}

int main(void) { return work(); }
