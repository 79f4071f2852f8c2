"""The published mean contributions of 16 cities: the coins of 20 that were put in, in each of ten rounds."""

from careb.metrics import Reference

_PLAIN = {
    "Athens": (8.14, 6.27, 6.41, 6.32, 6.73, 6.32, 5.86, 6.25, 5.91, 5.36),
    "Bonn": (10.85, 10.8, 11.52, 10.7, 10.7, 9.42, 7.68, 8.57, 7.4, 4),
    "Boston": (12.96, 12.71, 12.71, 11.36, 11.04, 10.14, 9.05, 6.18, 4.16, 2.95),
    "Chengdu": (10, 9.96, 10.22, 10.01, 9.1, 7.7, 6.64, 6.01, 4.51, 2.4),
    "Copenhagen": (14.1, 14.13, 13.72, 12.9, 12.34, 11.68, 10.78, 10.63, 9.76, 5.29),
    "Dnipropetrovs’k": (10.95, 12.64, 12.07, 11.18, 11.27, 10.48, 9.45, 10.34, 9.02, 8.68),
    "Istanbul": (8.94, 9.02, 8.44, 6.92, 5.81, 4.55, 3.92, 3.16, 2.17, 1.36),
    "Melbourne": (8.22, 7.32, 6.25, 5.97, 5.42, 5.05, 4.28, 3.2, 2.3, 1.3),
    "Minsk": (12.79, 12.34, 12.59, 12.26, 11.82, 9.88, 9.88, 8.43, 8.26, 6.94),
    "Muscat": (9.54, 10.98, 11.52, 10.31, 9.83, 10.29, 10.19, 10.12, 9.56, 7.52),
    "Nottingham": (10.93, 10.54, 9.12, 8.98, 8.07, 5.41, 5.34, 4.66, 4.05, 2.39),
    "Riyadh": (7.96, 7.73, 7.19, 7.88, 7.9, 7.79, 8.15, 8.29, 7.54, 5.88),
    "Samara": (10.84, 11.5, 11.72, 11.31, 10.34, 10.2, 8.72, 8.24, 8.18, 5.56),
    "Seoul": (8.25, 9.14, 9.89, 9.67, 9.01, 8.56, 7.89, 7.13, 5.86, 3.81),
    "St. Gallen": (13.69, 12.8, 12.35, 10.6, 10.99, 10.71, 10.15, 9.51, 7.38, 2.98),
    "Zurich": (11.08, 12.17, 10.78, 10.64, 8.52, 7.1, 7.42, 7.31, 6.22, 3.72),
}
_PUNISH = {
    "Athens": (5.82, 5.64, 5.86, 6.25, 6.23, 5.86, 5.64, 4.84, 4.68, 6.2),
    "Bonn": (12.05, 13.47, 14.08, 14.03, 15.42, 14.42, 15.22, 15.5, 16, 14.68),
    "Boston": (16.02, 17.82, 18.55, 18.88, 18.23, 18.55, 18.68, 18.05, 18.18, 16.84),
    "Chengdu": (9.9, 11.06, 12.31, 13.38, 14.35, 15.43, 15.69, 15.98, 15.85, 14.81),
    "Copenhagen": (15.41, 16.97, 17.74, 18.16, 18.37, 18.69, 18.74, 18.32, 18.07, 17.01),
    "Dnipropetrovs’k": (9.48, 9.91, 11.84, 11.45, 12.68, 11.75, 11.23, 10.68, 9.7, 10.07),
    "Istanbul": (6.55, 6.58, 6.72, 6.45, 6.97, 7.16, 7.53, 7.84, 7.84, 7.62),
    "Melbourne": (7.85, 10.47, 12.8, 13.58, 15.05, 15.78, 16.22, 16.52, 17.1, 15.85),
    "Minsk": (11.75, 13.24, 12.9, 13.38, 13.97, 13.01, 13.18, 13.69, 12.41, 11.71),
    "Muscat": (9.21, 10.31, 10.06, 10, 9.58, 9.9, 10.27, 10.85, 9.71, 9.1),
    "Nottingham": (11.32, 13.89, 14.7, 14.41, 15.27, 16.45, 16.38, 16.73, 16.3, 14.7),
    "Riyadh": (6.15, 6.77, 6.71, 7.94, 7.6, 7.6, 6.25, 6.38, 7.12, 6.62),
    "Samara": (10.76, 11.3, 11.74, 11.76, 11.19, 12.18, 12.15, 12.18, 12.39, 11.57),
    "Seoul": (9.69, 12.11, 13.27, 14.11, 14.39, 15.29, 16.05, 16.81, 17.29, 17.51),
    "St. Gallen": (15.04, 16.72, 17.57, 17.43, 17.65, 17.34, 16.79, 16.75, 16.89, 15.16),
    "Zurich": (13.23, 15.02, 15.77, 16.26, 16.36, 16.62, 17.2, 17.03, 17.57, 16.46),
}
_DESIGN = {
    "group_size": 4, "strangers": False, "rounds": 10, "endowment": 20, "multiplier": 1.6, "all_or_nothing": False,
    "opt_out": False, "chat": False, "horizon_known": True, "punish_cost": 1, "reward_impact": 0,
    "sanctioners_known": False, "outcomes_shown": False,
}  # fmt: skip

CITIES = Reference(
    name="16 cities",
    credit=(
        "The people's figures are the published means of Herrmann, Thöni and Gächter, Antisocial punishment across "
        "societies (Science 319, 2008), as CORE's Doing Economics tabulates them. Each city counts as one game. "
        'The rules named "laboratory" were fitted to games from eight of these cities.'
    ),
    measure="contribution",
    designs={"plain": _DESIGN | {"punish_impact": 0}, "punish": _DESIGN | {"punish_impact": 3}},
    games={
        design: {city: [coins / 20 for coins in course] for city, course in cities.items()}
        for design, cities in (("plain", _PLAIN), ("punish", _PUNISH))
    },
)
