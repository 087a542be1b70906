# Set EVENHAND_TOKEN and POSTGRES_PASSWORD in .env first: see docs/deployment.md.
services:
  evenhand:
    build: .
    command: serve ${EVENHAND_MODEL:-} --host 0.0.0.0 --port 8000 --workers ${EVENHAND_WORKERS:-2}
    environment:
      EVENHAND_TOKEN: ${EVENHAND_TOKEN:?Set it in .env to a secret of 16 characters or more}
      EVENHAND_DATABASE: postgresql+psycopg://evenhand@database/evenhand
      # Outside the URL, the password needs no percent-encoding.
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set it in .env to a long secret}
    ports:
      - ${EVENHAND_PORT:-8000}:8000
    volumes:
      - data:/data
    depends_on:
      database:
        condition: service_healthy
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 35s # The server's shutdown timeout is 30 s.
    restart: unless-stopped

  database:
    image: postgres:18
    environment:
      POSTGRES_USER: evenhand
      POSTGRES_DB: evenhand
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env to a long secret}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      # By TCP, because the temporary server that initialises the cluster listens on a socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, evenhand]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

volumes:
  data:
  database:
