FROM python:3.12-slim

# "[gpu]" adds CUDA TensorFlow.
ARG EXTRAS=""
COPY . /src
RUN --mount=type=cache,target=/root/.cache/pip pip install "/src${EXTRAS}"

# 999 is the Postgres image's user too, so one private password file serves every service.
# A new volume on /secrets takes that folder's owner.
RUN useradd --uid 999 --user-group --create-home mnistsearch \
    && install -d -o 999 -m 700 /secrets
USER 999
WORKDIR /home/mnistsearch
CMD ["mnistsearch", "worker"]
