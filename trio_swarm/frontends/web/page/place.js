// With `swarm web --host NAME`, the server sends this file with that name in it.
export const hostName = null;
