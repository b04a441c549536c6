"""Interfaces of scenes, descriptors, agents and teachers, and the messages that they exchange."""

from orec_sim.contracts.messages import Action, Answer, Block, Grade, Kind, Observation
from orec_sim.contracts.roles import Agent, Descriptor, Scene, Syllabus, Teacher
from orec_sim.contracts.views import Array, Cloud, View, ViewInfo, ViewKey, Viewpoint

__all__ = [
    "Action",
    "Agent",
    "Answer",
    "Array",
    "Block",
    "Cloud",
    "Descriptor",
    "Grade",
    "Kind",
    "Observation",
    "Scene",
    "Syllabus",
    "Teacher",
    "View",
    "ViewInfo",
    "ViewKey",
    "Viewpoint",
]
