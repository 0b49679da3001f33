// Keeps 100 MB alive while it allocates 2 GB.
const live = Array.from({ length: 1280 }, () => new Array(10240).fill(0.5));
for (let i = 0; i < 25600; i++) live[i % live.length] = new Array(10240).fill(i + 0.5);
console.log("done");
