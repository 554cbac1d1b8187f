"""miceforest on one table, with its defaults. Writes the completed tables end to end."""

import json
import time
from pathlib import Path

import miceforest
import pandas as pd

options = json.loads(Path("options.json").read_text())
table = pd.read_csv("table.csv")
names = table.columns
table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
table.columns = [f"v{j}" for j in range(len(names))]

start = time.process_time()
try:
    kernel = miceforest.ImputationKernel(table, num_datasets=options["imputations"], random_state=1)
    kernel.mice(options["iterations"])
except ValueError as error:  # its matching fails where a level is rare
    result = {"error": str(error)}
else:
    completed = pd.concat(kernel.complete_data(j) for j in range(options["imputations"]))
    tables = completed.set_axis(names, axis=1).to_dict("list")
    result = {"seconds": time.process_time() - start, "tables": tables}
Path("result.json").write_text(json.dumps(result))
