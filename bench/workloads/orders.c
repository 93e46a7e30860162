/* Fills, searches and empties a shop's tables in an in-memory SQLite database.
 *
 *   orders SECONDS    repeats that until it has used so much CPU time; 0 for once, with small tables
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "sqlite3.h"

static const char DAY[] =
    "CREATE TABLE customer (id INTEGER PRIMARY KEY, email TEXT UNIQUE, profile TEXT);"
    "CREATE TABLE sale (customer INTEGER, item TEXT, cents INTEGER, day TEXT);"
    "WITH k (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM k LIMIT %d)"
    "  INSERT INTO sale SELECT n * 31 %% 1009, hex(n * 40503 %% 4099), n * 17 %% 9000, date(2460000 + n %% 365) FROM k;"
    "INSERT INTO customer SELECT customer, customer || '@example.com', json_group_array(item) FROM sale GROUP BY 1;"
    "CREATE INDEX sale_by_item ON sale (item, day);"
    "SELECT substr(day, 1, 7), sum(cents), count(DISTINCT item) FROM sale GROUP BY 1;"
    "SELECT email, json_array_length(profile), max(cents) FROM customer JOIN sale ON customer = id GROUP BY 1 ORDER BY 3;"
    "SELECT max(running) FROM (SELECT sum(cents) OVER (PARTITION BY customer ORDER BY day) AS running FROM sale);"
    "UPDATE sale SET item = lower(item) || '-b' WHERE item LIKE '%%3_3%%';"
    "DELETE FROM sale WHERE cents < 2000;"
    "DROP TABLE sale; DROP TABLE customer;";

/* The history benchmark adds statements here. As this is linked before SQLite, they move all of its code. */
volatile long counter;
__attribute__((noinline)) static void prepare_day(void) {
    for (long turn = 0; turn < 2000000; turn++) counter += turn;
}

int main(int count, char **words) {
    double seconds = count > 1 ? atof(words[1]) : 0;
    char *script = sqlite3_mprintf(DAY, seconds > 0 ? 20000 : 2000), *error = NULL;
    sqlite3 *shop;
    sqlite3_open(":memory:", &shop);
    do {
        prepare_day();
        sqlite3_exec(shop, script, NULL, NULL, &error);
    } while (!error && clock() < seconds * CLOCKS_PER_SEC);
    if (error) fprintf(stderr, "orders: %s\n", error);
    return error != NULL;
}
