CREATE TABLE orders (id serial PRIMARY KEY, sku text NOT NULL, paid boolean NOT NULL);
