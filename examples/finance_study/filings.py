"""The tools of the finance agent, over the accounts of four invented companies."""

import dfah

# Revenue and operating profit, in dollars.
ACCOUNTS = {
    "Alder": {2023: (1_234_000_000, 161_000_000), 2024: (1_391_000_000, 198_000_000)},
    "Birch": {2023: (486_200_000, 31_400_000), 2024: (452_700_000, 22_900_000)},
    "Cedar": {2023: (7_815_000_000, 1_642_000_000), 2024: (8_466_000_000, 1_905_000_000)},
    "Damson": {2023: (92_350_000, 4_180_000), 2024: (131_800_000, 11_260_000)},
}


def _schema(**types):
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(types)}


FIGURE = dfah.ToolSpec(
    name="figure", input_schema=_schema(company="string", year="integer", item="string")
)
DIVIDE = dfah.ToolSpec(name="divide", input_schema=_schema(top="number", bottom="number"))
PROFILE = dfah.ToolSpec(name="profile", input_schema=_schema(company="string"))


async def figure(company, year, item):
    revenue, profit = ACCOUNTS[company][year]
    return {"revenue": revenue, "profit": profit}[item]


async def divide(top, bottom):
    return top / bottom


async def profile(company):
    return {"company": company, "years": list(ACCOUNTS[company])}


TOOLS = [(FIGURE, figure), (DIVIDE, divide), (PROFILE, profile)]
