// Spends its time in V8's own code. Usage: json.js SECONDS
const rows = Array.from({ length: 2000 }, (_, id) => ({ id, name: `row ${id}` }));

function roundTrip() {
  return JSON.parse(JSON.stringify(rows)).length;
}

for (const start = process.cpuUsage(); process.cpuUsage(start).user < 1e6 * process.argv[2]; )
  roundTrip();
